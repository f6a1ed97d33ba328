"""The stored records and the rules for changing them, written once for both stores."""
