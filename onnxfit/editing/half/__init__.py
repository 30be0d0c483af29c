"""`convert --dtype float16`: convert, compare with float16's rounding, and keep in float32 what is at fault."""
