"""The core, compiled for x86-64 processors with AVX2. It gives the portable build's bits."""
include "core.pxi"
