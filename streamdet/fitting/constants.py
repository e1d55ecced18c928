"""Every number that steers fitting.

A *derived* value follows from an argument that its comment gives. A *tuned* one was chosen on the quality
benchmark, and `python -m benchmarks.choices` shows what it costs on a data set that had no say in it. A
*budget* bounds time or memory, and changes results only by sampling.
"""

# Describing
FRAMES_PER_WINDOW = 8  # derived: frames of a quarter window then overlap by about half, as a taper needs
MOST_FRAMES = 127  # budget: in a window, however small the hop
ENERGY_FLOOR = 0.01  # tuned: of a band's energy in quiet frames; below it, the log of noise would dominate
SLOW = 0.05  # tuned: a channel with less of its deviation within frames is a speed or a process value
PREDICTOR_ORDER = 8  # derived: enough to continue four tones across a missing sample
PROBED_VALUES = 2**17  # budget: of a channel, for its scale, its predictor and its floors
MOST_WINDOWS = 2400  # budget: each is compared with every other
FEWEST_WINDOWS_SAMPLED = 80  # budget: kept even where they pass `WINDOW_VALUES`
WINDOW_VALUES = 2**24  # budget: in the rows of all described windows
SAMPLED_ROWS = {True: 4096, False: 32768}  # budget: for the published and two-class tests, by `summary`

# Cleaning
PLACEHOLDER_GAP = 3.0  # tuned: ranges of a channel's other values, beyond which a code is no reading
RARE_ZEROS = 0.01  # tuned: of the samples; more zeros, like zeros in a row, are a machine that stops
INCIDENT_FACTOR = 2.5  # tuned: by which an incident exceeds what recurs
OCCASIONS = 3  # derived: two may be the handling at both ends of a recording, so the third shows recurrence
BRIEF = 0.04  # tuned: the share of a recording that an incident may last, and a regime must

# Regimes and balls
LEAST_WINDOWS = 5  # derived: four degrees of freedom are the fewest whose Student tail has a variance
USUAL_STEPS = 0.9  # tuned: the share of steps between windows that is noise, and not a change of regime
LINK = 1.75  # tuned: usual distances between neighbours, up to which windows are of one regime
LINKED_NEIGHBOUR = 3  # derived: as `OCCASIONS`
APART = 1.5  # tuned: by which left-over windows must be nearer to each other than to any regime
UNEVEN = 6.0  # tuned: median deviations of `bursts`, from which a window holds a switch
PASSING = 16  # tuned: windows; an erratic regime that never lasted longer is a passing one
ERRATIC = 1.25  # tuned: times the spread of the commonest regime
NEIGHBOURS = 4  # tuned: the fewest windows that a ball is made from
AS_GOOD = 0.5  # tuned: larger balls are taken while their log error is within this/√windows of the least
MOST_GROUPS = 128  # budget: groups of neighbours per regime
ELONGATED = 1.5  # tuned: by which a group's longest direction must exceed chance, to get a row of balls
ROW_BALLS = 3  # budget: on either side of the row's middle
ROW_REACH = 2.5  # derived: deviations along the row; an even spread ends at 1.7, so it goes half as far again
LEAST_SPREAD = 0.3  # tuned: of a regime's noise; no ball is narrower
FOLDS = 10  # tuned: a window is held out with a tenth of its regime, as neighbours in time are alike

# Drift
HORIZON = 2.0  # tuned: further lengths of the baseline for which a steady trend may go on
CREEP = 1.5  # tuned: room for a steady trend, in its change over the baseline
TREND_EVIDENCE = 2.0  # derived: standard errors by which both halves of a regime must agree on a trend
STEADY = 1.5  # tuned: variances of the noise that a straight line may leave, for the trend to be steady
STRETCHES = 20  # tuned: a level that forgets itself within a twentieth of the baseline has shown its range
CHANCE = 0.25  # derived: the correlation, about 1/√20, that so few stretches show by chance
SWINGING = 0.007  # tuned: the part of that room which a level keeps when it only swings to and fro
WANDER = 200.0  # tuned: room for a level that has not shown its range, in its own slow steps
UNSETTLED = 2.8  # tuned: room for all levels while any wanders, in their noise; other columns get half
SWING = 0.3  # tuned: room for the level of a smooth signal, in its deviation; a tilt is no fault
SLOW_LEVEL = 0.03  # tuned: room for the level of a slow channel, in its deviation over the whole baseline
TURNED = 0.3  # tuned: room for the axes of an accelerometer that is turned, in their spread
GRAVITY = (1.0, 9.81, 1000.0)  # derived: in g, m/s² and mg

# Calibration
REFERENCE_POINTS = {True: 32, False: 1024}  # budget: by `Feature.summary`; 32 are one vector block
PUBLISHED_POINTS = 20_000  # budget
CANDIDATES = 4  # budget: rows that herding chooses from, per point kept
THOROUGH_VIEWS = 256  # budget: with more views, each is compressed from a smaller sample of its rows
WIDE = 10.0  # tuned: limits per bandwidth. The MMD then grows evenly to well past the limit
SKEWNESS = 0.45  # tuned: of the distances of a view with many columns; one column has twice that
SPENT = 0.5  # tuned: of alpha, on the oddest windows of a long recording
OVERLAP_WORTH = 3  # tuned: degrees of freedom that each window's worth of overlapping windows gives
MOST_BELIEVED = 400  # tuned: windows, beyond which a longer recording says no more about the tail's shape
SHAPE_WINDOWS = 30  # derived: from fewer, a skewness is uncertain by more than a half
ODD = 4.5  # tuned: median deviations above the median, from which a value is not part of the usual spread
LEAST_LIMIT = 2e-3  # derived: well above the rounding error of a float32 MMD

# Sensors and rounding
STUCK_FACTOR = 4  # derived: if runs end at random, the longest of 20 is passed fourfold once in 160,000 runs
LEAST_RUN = 10  # tuned: equal samples that are never a fault
RAIL_SHARE = 0.125  # tuned: of a window's samples, at its extremes, from which a channel is clipped
DISTINCT = 16  # derived: with four bits a sample, 31 samples never come again by chance
USUAL_STEP = 0.01  # tuned: loggers commonly print two decimals, so no relation may rest on finer ones
ROUNDING_MARGIN = 1.5  # tuned: on the measured effect of rounding, whose tail is heavy
ROUNDINGS = 5  # budget: decimal places that are tried
ROUNDED_WINDOWS = 48  # budget: per regime

# Two classes
CONTRAST_WIDE = 2.5  # tuned: as `WIDE`; a narrower kernel keeps a slight separation above rounding error
GUARD_SHARE = 0.1  # tuned: of alpha, with which a two-class model watches for any other change
GUARD_MARGIN = 1.3  # tuned: on those limits; the watch is for gross changes, and must not add to the error
CONTRAST_POINTS = {True: 128, False: 1024}  # budget: per class for `direct`, by `Feature.summary`
SOLVED_POINTS = {True: 64, False: 250}  # budget: per class in a calibrated convex program
SOLVED_EXACTLY = 2000  # budget: per class in a published one
RIVAL_VIEWS = 3  # budget: the convex programs are solved only in the views that serve `direct` best
CLEARLY = 0.01  # tuned: of expected error, by which a rival must beat `direct`, whose rows cost least

# The report and `window="auto"`
PROBES = 12  # budget: held-out windows per regime that sensitivity is measured on
PROBED_CHANNELS = 8  # budget
CAUGHT = 0.9  # derived: the share of windows that must be H1, so that two in a row soon raise an alarm
MOST_SPECTRA = 48  # budget: per regime, for findings
AVERAGED_SPECTRA = 24  # budget: windows in each
ENOUGH_WINDOWS = 60  # tuned: an automatic window leaves at least this many
PROCESS_WINDOW = 16  # tuned: for signals that do not oscillate
