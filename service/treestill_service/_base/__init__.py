"""What every layer shares: settings, ids, logs, problems and the API's documents."""
