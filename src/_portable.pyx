"""The core, compiled for any processor."""
include "core.pxi"
