"""What several packages share: columns, their encodings, and stored records."""
