"""The HTTP service and the command line. docs/architecture.md follows a request through them."""
