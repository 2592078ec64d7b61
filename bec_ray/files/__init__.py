"""A lab's files: their formats, which of them make a shot, and the batch runner and watcher."""
