"""Every finding that a command reports comes from a rule here. A fix imports its passes when it is made."""
