"""What a release promised, checked against that release as the git history has it."""
