"""Times operators whose bodies are loops, beside the same loops in C++."""
