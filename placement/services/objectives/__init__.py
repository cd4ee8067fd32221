"""What people declare that workloads must withstand, and which workloads they excuse for a time."""
