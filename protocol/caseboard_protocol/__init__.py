"""What caseboard stores and sends: messages, entries, commits, subjects and the wire format.

The formats are the contract, and `docs/wire-protocol.md` describes them. Python programs import
what they need from `caseboard`.
"""
