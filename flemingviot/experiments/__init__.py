"""The numerical studies behind the methods, each as one run of independent points."""
