"""One grammar for Hog and HogQL: tokens, nodes, the shared expression parser, and a parser for each."""
