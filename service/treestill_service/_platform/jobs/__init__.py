"""Heavy work, in children that can be killed."""
