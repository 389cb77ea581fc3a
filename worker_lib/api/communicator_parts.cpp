// The part of a Communicator that makes others of some of its ranks.
#include <numeric>

#include "worker_lib/api/communicator.hpp"
#include "worker_lib/core/arguments.hpp"
#include "worker_lib/core/digest.hpp"

namespace xrun::worker {

std::shared_ptr<Communicator> Communicator::split(int color, int key) {
  if (color < 0 && color != XRUN_NO_COLOR)
    refuse("the color is {}, but must be 0 or more, or XRUN_NO_COLOR", color);
  struct Choice {
    int32_t color;
    int32_t key;
  };
  std::vector<Choice> all(world_.size(), {color, key});
  std::shared_ptr<Communicator> part;
  attempt_in_turn("a split", [&] {
    const Call gather = make_call({Kind::allgather, all.data(), all.data(), sizeof(Choice)},
                                  world_.rank, world_.size());
    run_on_host({.sequence = ++calls_, .kind = Kind::split}, {&gather, 1});
    if (color == XRUN_NO_COLOR) return split_on_gpu(nullptr);
    std::vector<int> ranks(world_.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    std::erase_if(ranks, [&](int rank) { return all[rank].color != color; });
    std::ranges::stable_sort(ranks, {}, [&](int rank) { return all[rank].key; });
    const uint64_t id = Digest().add(world_.id).add(calls_).add(color).value();
    part = std::make_shared<Communicator>(job_, job_->world.part(world_.job_ranks_of(ranks), id));
    split_on_gpu(part.get());
  });
  return part;
}

std::shared_ptr<Communicator> Communicator::subset(std::span<const int> ranks) {
  std::vector<bool> is_member(world_.size());
  Digest digest = Digest().add(world_.id).add(0);  // no split is call 0
  for (const int rank : ranks) {
    require_rank(rank, world_.size());
    if (is_member[rank]) refuse("rank {} is in the list twice", rank);
    is_member[rank] = true;
    digest.add(rank);
  }
  if (!is_member[world_.rank]) refuse("this is rank {}, which is not in the list", world_.rank);
  std::shared_ptr<Communicator> part;
  attempt([&] {
    const uint64_t id = digest.add(++subsets_made_[digest.value()]).value();
    part = std::make_shared<Communicator>(job_, job_->world.part(world_.job_ranks_of(ranks), id));
  });
  return part;
}

}  // namespace xrun::worker
