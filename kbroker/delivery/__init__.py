"""What is built on partitions and is off until a topic asks for it."""
