"""Motion prototypes and their files. Users import them from `truetwin.prototypes`."""
