"""From density to phase: the methods, their result, and scores against a known truth."""
