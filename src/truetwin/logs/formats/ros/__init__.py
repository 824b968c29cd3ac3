"""ROS 1 and ROS 2 bags. `rosbags` is imported only when one is read."""
