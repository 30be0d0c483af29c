"""From a photo to a model's input: the steps of image libraries, with their own arithmetic."""
