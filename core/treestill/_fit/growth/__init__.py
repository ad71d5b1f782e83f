"""The one grower and what strategies build on: node designs, the Gram-sum split search, and freezing."""
