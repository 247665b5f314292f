#!/bin/sh
# A test for `unkern shrink`. It stands in for a driver that crashes on any module with a `DontUnroll` loop.
unkern disasm "$1" | grep -q DontUnroll
