"""What later releases must keep: sample databases, and snapshots of the public interface."""
