#pragma once

#include <functional>
#include <future>

#include "rendezvous/client/deadline.hpp"
#include "rendezvous/peer/discovery.hpp"
#include "rendezvous/pmix/library.hpp"

namespace xrun::pmix {

// A connection to the launcher's PMIx server, over which rank 0 tells the others how to reach it.
//
// PMIx is asked for no more than that, since it serves a step's later programs badly: an
// overwritten key may keep its old value, and a fence may end without a rank or never.
class Session final : public peer::Discovery {
 public:
  // `meeting_call` is the function of libxrun in which the ranks meet.
  Session(const Environment& environment, Duration timeout, std::string_view meeting_call);

  int rank() const override { return static_cast<int>(self_.rank); }
  int size() const override { return size_; }
  bool is_on_one_node() const override { return is_on_one_node_; }
  const std::string& host() const override { return host_; }
  std::string host_of(int some_rank) const override;
  void publish(std::string info) override;
  std::string fetch() override;
  std::string doubt_about_info() const override;
  void finish() override;

  bool is_open() const { return is_open_; }
  void finalize();
  // Has the launcher end all ranks, this one included.
  void end_job(int status);

 private:
  struct Answer {
    pmix_status_t status = PMIX_SUCCESS;
    std::string bytes;
    int number = 0;
  };
  struct Question;

  enum class Source {
    own_copy,
    owner,   // the server waits until that rank has put something
    server,  // at once, from what it holds for other nodes
  };

  int take_turn(int first_possible);
  void put(std::string key, std::string bytes);
  void call(const char* name, const std::function<pmix_status_t()>& function) const;
  std::future<Answer> ask(pmix_rank_t rank, const std::string& key, Source source) const;
  Answer await(std::future<Answer> answer, const char* name) const;
  void check_wait_for_info(Deadline& deadline) const;

  Library library_;
  Duration timeout_;
  std::string call_;
  bool is_open_ = true;
  bool was_open_ = library_.is_initialized() != 0;
  pmix_proc_t self_{};
  int size_ = 0;
  bool is_on_one_node_ = false;
  std::string host_;
  std::string key_;
  bool has_fresh_key_ = false;  // it is known to differ from that of the step's earlier programs
};

}  // namespace xrun::pmix
