# `make NAME` installs what an example needs, inside its own folder, and runs it on 127.0.0.1:$PORT.
EXAMPLES := python-grpc python-flask node-grpc node-express java go
PROTO := ../proto/pushka/v1/handler.proto
VENV := $(CURDIR)/python/.venv/bin

.PHONY: help install lint check $(EXAMPLES)

help:
	@echo "make one of: $(EXAMPLES); or check, to lint them all and run them against pushka"

python-grpc: python/gen
	cd python && PYTHONPATH=gen exec $(VENV)/python grpc_batch.py

python-flask: python/gen
	cd python && exec $(VENV)/gunicorn --bind 127.0.0.1:$${PORT:-8080} --threads 8 flask_app:app

node-grpc: node/node_modules
	exec node node/grpc-stream.js

node-express: node/node_modules
	exec node node/express-batch.js

java: java/target/lib
	exec java --enable-native-access=ALL-UNNAMED -cp 'java/target/classes:java/target/lib/*' example.OrderHandler

go: go/orders
	exec go/orders

install: python/gen node/node_modules java/target/lib go/orders

# Java is linted as it is compiled, and Go with the rest of the module.
lint: install
	cd python && $(VENV)/ruff check . ../testdata && $(VENV)/ruff format --check . ../testdata && $(VENV)/mypy
	cd node && npm run --silent lint

check: lint
	PUSHKA_TEST_EXAMPLES=1 go test -count=1 .

python/gen: python/requirements.txt $(PROTO)
	python3.15 -m venv --clear python/.venv
	$(VENV)/pip install --quiet --no-compile --disable-pip-version-check -r $<
	rm -rf $@ && mkdir $@
	$(VENV)/python -m grpc_tools.protoc -I ../proto --python_out=$@ --pyi_out=$@ --grpc_python_out=$@ $(PROTO) || { rm -rf $@; false; }

node/node_modules: node/package.json
	cd node && npm install --engine-strict --no-package-lock --no-audit --no-fund --loglevel=error
	touch $@

java/target/lib: java/pom.xml $(wildcard java/src/main/java/example/*.java) $(PROTO)
	cd java && mvn --batch-mode --quiet compile dependency:copy-dependencies
	touch $@

go/orders: $(wildcard go/*.go)
	go build -o $@ ./go
