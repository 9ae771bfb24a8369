"""Gets each workload's admitted pod, with a record of what was and was not observed."""
