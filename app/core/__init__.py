"""Between a route and the model: admission control, scheduling and batching. No HTTP types."""
