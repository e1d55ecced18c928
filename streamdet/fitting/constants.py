"""Every number that steers fitting.

A *tuned* value was chosen on the board, and `python -m benchmarks.choices` repeats that choice with each data
set left out. A *derived* one follows from the argument that its comment gives. A *budget* bounds time or
memory.
"""

# Tuned: the least changes that matter
ENERGY_CHANGE = 0.35  # in the log of a variance, so 19% in amplitude
PART_CHANGE = 1.0  # likewise, for a part of the variance: a band, or what the relations leave
CORRELATION_CHANGE = 0.08
LEVEL_CHANGE = 0.2  # as a share of the range that a level has shown, or of its deviation within a window
# Tuned: the tolerance
LEVEL_DRIFT = 12.0  # for a level, in the distances by which one half of the baseline lies from the other
OTHER_DRIFT = 2.0  # the same for any other column
MARGIN = 1.3  # the factor on every limit, as the future holds more than the baseline does
NEIGHBOURS = 64  # the windows around a ball whose errors give its noise
FOLDS = 8  # the blocks of time that are held out in turn
USUAL_STEPS = 0.6  # the share of steps between windows that is noise, and no change of regime
# Tuned: sorting the baseline
FAR = 4.0  # the factor by which one thing must exceed another, to be of another kind
BRIEF = 0.05  # the share of a recording up to which something is brief or rare
STUCK_FACTOR = 10  # times the longest run of equal samples, from which a sensor is stuck
# Tuned: `window="auto"`
PROCESS_WINDOW = 36  # samples, for signals that do not oscillate
ENOUGH_WINDOWS = 12  # a longer window is not taken if the baseline would then have fewer

# Derived
LEAST_WINDOWS = 5  # four degrees of freedom are the fewest whose Student tail is not wild
OCCASIONS = 3  # one fault may come back once, so it takes a third occasion to show a habit
FRAMES_PER_WINDOW = 8  # frames of a quarter window then overlap by about half, as a taper needs
PREDICTOR_ORDER = 8  # enough to continue four tones across a missing sample
PRECISION = 0.01  # of a scaled column, or of a usual energy: few sensors are more accurate than 1%
WIDEST = 5.0  # ranges of its channel that a level's tolerance may span, so that ten are always caught
WIDE = 100.0  # tolerances per bandwidth; the limit is then an MMD of 0.01, well above float32's rounding
SCATTER = 5.0  # tolerances by which healthy rows may scatter, as the wide kernel notices ten
LEAST_LIMIT = 2e-3  # the lowest MMD that is clearly above that rounding
DISTINCT = 16  # with four bits a sample, 31 samples never come again by chance
LEAF_SAMPLES = 5  # in a leaf of a response, for each coefficient of its planes
ENOUGH_SWEEPS = 20  # between low and high inputs; a chance likeness then explains a twentieth of a variance
LEAST_KEPT = 0.5  # of a baseline: stops that spoil more of it are no exception, but a way of running
CAUGHT = 0.9  # the share of windows that must be H1, so that two in a row soon raise an alarm

# Budgets
MOST_FRAMES = 127  # in a window, however small the hop
PROBED_VALUES = 2**17  # of a channel, for its scale, its predictor and its floors
MOST_WINDOWS = 2400  # that are described and remembered; each is compared with every other
FEWEST_WINDOWS_SAMPLED = 80  # kept even where they pass `WINDOW_VALUES`
WINDOW_VALUES = 2**24  # in the rows of all described windows
MOST_BALLS = 384  # in a regime
MOST_TAUGHT_BALLS = 256  # for all normal lessons together, and as many for all faults
LESSON_WINDOWS = 600  # that are described in one lesson
MOST_INPUTS = 16
RESPONSE_SAMPLES = 2**14  # that a tree is grown on
MOST_LEAVES = 64
DEEPEST = 10  # forks from the root to a leaf
MOST_CLASSES = 256  # where each lesson is a class
ROUNDINGS = 5  # decimal places that are tried
PROBES = 12  # windows per regime on which rounding and sensitivity are measured
PROBED_CHANNELS = 8
MOST_SPECTRA = 48  # per regime, for findings
AVERAGED_SPECTRA = 24  # windows in each
CANDIDATES = 4  # rows that herding chooses from, per point kept
RIVAL_VIEWS = 3  # the convex programs are solved only in the views that serve `direct` best
PUBLISHED_POINTS = 20_000
SOLVED_EXACTLY = 2000  # points per class in a published convex program
# These are keyed by `Feature.summary`: True for rows of features, and False for rows of samples.
SAMPLED_ROWS = {True: 4096, False: 32768}  # for the published and two-class tests
REFERENCE_POINTS = {True: 32, False: 1024}  # 32 are one vector block
CONTRAST_POINTS = {True: 128, False: 1024}  # per class for `direct`
SOLVED_POINTS = {True: 64, False: 250}  # per class in a calibrated convex program
