"""Methods that work on images beside a run: harmonising them, and explaining predictions."""
