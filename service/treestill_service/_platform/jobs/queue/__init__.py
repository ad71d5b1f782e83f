"""How a queued job reaches a worker."""
