"""From a policy file to settings of the form that it names."""
