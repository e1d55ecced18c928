streamdet demo --write .
streamdet fit healthy.csv --window 1s -o pump.sdm
streamdet detect pump.sdm today.csv --alarms --table
streamdet evaluate pump.sdm today.csv --report report.html
cat > streamdet.toml <<'END'
ingest = "tcp://127.0.0.1:5555"
publish = "tcp://127.0.0.1:5556"
metrics = "127.0.0.1:9464"
state = "state"

[[streams]]
model = "pump.sdm"
END
streamdet serve --config streamdet.toml &
daemon=$!
streamdet send today.csv --stream pump1 --speed 30 --config streamdet.toml
streamdet events --config streamdet.toml
curl -s --noproxy '*' http://127.0.0.1:9464/metrics | grep '^streamdet_alarms_total'
id=$(streamdet events --last 1 --config streamdet.toml | sed 's/.*"id":"\([0-9a-f]*\)".*/\1/')
streamdet accept "$id" --export clip.csv --config streamdet.toml
streamdet accept "$id" --fault imbalance --config streamdet.toml
streamdet send today.csv --stream pump1 --config streamdet.toml
streamdet events --last 2 --config streamdet.toml
kill "$daemon"
wait "$daemon"
