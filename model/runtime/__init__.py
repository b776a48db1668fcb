"""What depends on the computer: its cores and GPUs, its heap, and compiling for its CPU."""
