"""Reports for people. The modules here are the frame that all reports share; each package is one report."""
