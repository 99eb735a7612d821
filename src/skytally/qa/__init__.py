"""RSVLM-QA: building a question-answer data set from imagery, and benchmarking models on it."""
