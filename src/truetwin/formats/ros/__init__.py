"""ROS 1 and ROS 2 bags. `rosbags` is imported only when one is read."""

from truetwin.formats.ros.files import SUFFIXES, is_bag_file, is_bag_folder
from truetwin.formats.ros.reader import read_bag

__all__ = ["SUFFIXES", "is_bag_file", "is_bag_folder", "read_bag"]
