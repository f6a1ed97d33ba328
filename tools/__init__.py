"""Programs that build files which the package ships."""
