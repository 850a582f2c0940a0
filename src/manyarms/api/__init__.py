"""The functions that programs call, each tying a job to its report."""
