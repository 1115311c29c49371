"""Decision models, and the rules of the rails and of an agent that runs on one."""
