# `make` builds build/iris. For another machine: make CC=aarch64-linux-gnu-gcc
TENRACE ?= tenrace
BUILD ?= build
CFLAGS ?= -O2 -Wall

$(BUILD)/iris: main.c $(BUILD)/iris.o
	$(CC) $(CFLAGS) -I$(BUILD) -pthread $^ -o $@

$(BUILD)/iris.o: ../iris/saved_model.pb
	mkdir -p $(BUILD)
	$(TENRACE) compile ../iris --shape flowers=3x4 --target $(shell $(CC) -dumpmachine) -o $@
