"""The samplers that suggest the next trial's parameters, with a file for each."""
