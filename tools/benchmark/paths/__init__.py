"""Compares the contraction paths of einloom and of cotengra on large tensor networks."""
