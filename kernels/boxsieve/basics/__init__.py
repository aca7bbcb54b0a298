"""What every other folder needs: errors, argument checks, arrays and class names."""
