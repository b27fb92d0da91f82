"""A module for each part of the site. Decorating a function with `page` gives it its address."""
