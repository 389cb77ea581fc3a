#pragma once

#include <set>

namespace xrun {

// Which children of one node of the tree have yet to finish the attempt, where links outlast it.
class BusyChildren {
 public:
  void add(int child) { standing_.insert(child); }
  void remove(int child) {
    standing_.erase(child);
    busy_.erase(child);
  }

  void begin_attempt() { busy_ = standing_; }
  void finished(int child) { busy_.erase(child); }
  bool contains(int child) const { return busy_.contains(child); }
  bool empty() const { return busy_.empty(); }

 private:
  std::set<int> standing_;
  std::set<int> busy_;
};

}  // namespace xrun
