"""What keeps explanations fast: parsed trees, live black boxes and grouped commits."""
