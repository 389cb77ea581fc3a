/* A row has the function, its name in the log, how many arguments it takes, their roles
 * (functions.h), what watches it, and its traits. Whoever includes this defines ONE. An MPI need
 * not have all of them. */

#define BOTH(name, operation, arity, letters, watch, traits) \
  ONE(name, operation, arity, letters, watch, traits)        \
  ONE(name##_c, operation, arity, letters, watch, (traits) | large_counts)
#define COLLECTIVE(name, iname, operation, arity, iarity, letters, traits) \
  BOTH(name, operation, arity, letters, watch_collective, traits)          \
  BOTH(iname, "i" operation, iarity, letters "Q", watch_collective, traits)

/* Each has a non-blocking form too, with a request at the end. */
COLLECTIVE(Bcast, Ibcast, "broadcast", 5, 6, ".ntrc", 0)
COLLECTIVE(Reduce, Ireduce, "reduce", 7, 8, "..ntorc", 0)
COLLECTIVE(Allreduce, Iallreduce, "allreduce", 6, 7, "..ntoc", needs_all)
COLLECTIVE(Scan, Iscan, "scan", 6, 7, "..ntoc", 0)
COLLECTIVE(Exscan, Iexscan, "exscan", 6, 7, "..ntoc", 0)
COLLECTIVE(Reduce_scatter, Ireduce_scatter, "reduce_scatter", 6, 7, "...toc", 0)
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, "reduce_scatter_block", 6, 7, "..ntoc",
           needs_all)
COLLECTIVE(Gather, Igather, "gather", 8, 9, ".nt.NTrc", 0)
COLLECTIVE(Scatter, Iscatter, "scatter", 8, 9, ".NT.ntrc", 0)
COLLECTIVE(Allgather, Iallgather, "allgather", 7, 8, "....ntc", needs_all)
COLLECTIVE(Alltoall, Ialltoall, "alltoall", 7, 8, "....ntc", needs_all)
COLLECTIVE(Gatherv, Igatherv, "gatherv", 9, 10, ".......rc", 0)
COLLECTIVE(Scatterv, Iscatterv, "scatterv", 9, 10, ".......rc", 0)
COLLECTIVE(Allgatherv, Iallgatherv, "allgatherv", 8, 9, ".......c", 0)
COLLECTIVE(Alltoallv, Ialltoallv, "alltoallv", 9, 10, "........c", 0)
COLLECTIVE(Alltoallw, Ialltoallw, "alltoallw", 9, 10, "........c", 0)
ONE(Barrier, "barrier", 1, "c", watch_collective, needs_all)
ONE(Ibarrier, "ibarrier", 2, "cQ", watch_collective, needs_all)

/* Forms that an MPI may let ranks mix share a name. */
ONE(Comm_dup, "comm_dup", 2, "cC", watch_collective, same_ranks)
ONE(Comm_dup_with_info, "comm_dup", 3, "c.C", watch_collective, same_ranks)
ONE(Comm_idup, "comm_idup", 3, "cCQ", watch_collective, same_ranks)
ONE(Comm_idup_with_info, "comm_idup", 4, "c.CQ", watch_collective, same_ranks)
ONE(Comm_split, "comm_split", 4, "c..C", watch_collective, needs_all)
ONE(Comm_split_type, "comm_split_type", 5, "c...C", watch_collective, 0)
ONE(Comm_create, "comm_create", 3, "c.C", watch_collective, 0)
ONE(Cart_create, "cart_create", 6, "c....C", watch_collective, 0)
ONE(Cart_sub, "cart_sub", 3, "c.C", watch_collective, 0)
ONE(Graph_create, "graph_create", 6, "c....C", watch_collective, 0)
ONE(Dist_graph_create, "dist_graph_create", 9, "c.......C", watch_collective, 0)
ONE(Dist_graph_create_adjacent, "dist_graph_create", 10, "c........C", watch_collective, 0)
ONE(Comm_create_group, "comm_create_group", 4, "c.gC", watch_create_group, 0)
ONE(Comm_free, "comm_free", 1, "x", watch_comm_free, ends_handles | has_callbacks | never_blocks)
ONE(Comm_disconnect, "comm_disconnect", 1, "x", watch_comm_free, ends_handles | has_callbacks)

/* No way of sending may be missing here, or a message on its way would look like a deadlock. */
BOTH(Send, "send", 6, ".ntd.c", watch_message, 0)
BOTH(Bsend, "bsend", 6, ".ntd.c", watch_message, 0)
BOTH(Rsend, "rsend", 6, ".ntd.c", watch_message, 0)
BOTH(Ssend, "ssend", 6, ".ntd.c", watch_message, 0)
BOTH(Isend, "isend", 7, ".ntd.cQ", watch_message, 0)
BOTH(Ibsend, "ibsend", 7, ".ntd.cQ", watch_message, 0)
BOTH(Irsend, "irsend", 7, ".ntd.cQ", watch_message, 0)
BOTH(Issend, "issend", 7, ".ntd.cQ", watch_message, 0)
BOTH(Send_init, "", 7, "...d.c.", watch_persistent_send, 0)
BOTH(Bsend_init, "", 7, "...d.c.", watch_persistent_send, 0)
BOTH(Rsend_init, "", 7, "...d.c.", watch_persistent_send, 0)
BOTH(Ssend_init, "", 7, "...d.c.", watch_persistent_send, 0)
ONE(Psend_init, "", 9, "....d.c..", watch_persistent_send, 0)
BOTH(Sendrecv, "sendrecv", 12, "...d..nts.cu", watch_message, 0)
BOTH(Isendrecv, "isendrecv", 12, "...d..nts.cQ", watch_message, 0)
BOTH(Sendrecv_replace, "sendrecv_replace", 9, ".ntd.s.cu", watch_message, 0)
BOTH(Isendrecv_replace, "isendrecv_replace", 9, ".ntd.s.cQ", watch_message, 0)
BOTH(Recv, "recv", 7, ".nts.cu", watch_message, 0)
BOTH(Irecv, "irecv", 7, ".nts.cQ", watch_message, 0)
ONE(Probe, "probe", 4, "s.cu", watch_message, only_looks)
ONE(Mprobe, "mprobe", 5, "s.c.u", watch_message, 0)
ONE(Improbe, "improbe", 6, "s.cf.u", watch_message, never_blocks)

/* Nor may any way of ending a request, since its handle will be used again. */
ONE(Wait, "wait", 2, "qu", watch_completion, ends_handles)
ONE(Waitall, "waitall", 3, "nqU", watch_completion, ends_handles)
ONE(Waitany, "waitany", 4, "nq.u", watch_completion, ends_handles | any_request)
ONE(Waitsome, "waitsome", 5, "nq...", watch_completion, ends_handles | any_request)
ONE(Test, "test", 3, "q.u", watch_completion, ends_handles | never_blocks)
ONE(Testall, "testall", 4, "nq.U", watch_completion, ends_handles | never_blocks)
ONE(Testany, "testany", 5, "nq..u", watch_completion, ends_handles | never_blocks)
ONE(Testsome, "testsome", 5, "nq...", watch_completion, ends_handles | never_blocks)
ONE(Cancel, "", 1, "q", watch_abandon, ends_handles)
ONE(Request_free, "", 1, "q", watch_abandon, ends_handles)

/* These may wait long, for ranks that we do not work out. */
BOTH(Neighbor_allgather, "neighbor_allgather", 7, "", watch_blocker, 0)
BOTH(Neighbor_allgatherv, "neighbor_allgatherv", 8, "", watch_blocker, 0)
BOTH(Neighbor_alltoall, "neighbor_alltoall", 7, "", watch_blocker, 0)
BOTH(Neighbor_alltoallv, "neighbor_alltoallv", 9, "", watch_blocker, 0)
BOTH(Neighbor_alltoallw, "neighbor_alltoallw", 9, "", watch_blocker, 0)
ONE(Intercomm_create, "intercomm_create", 6, "", watch_blocker, 0)
ONE(Intercomm_merge, "intercomm_merge", 3, "", watch_blocker, 0)
BOTH(Win_create, "win_create", 6, "", watch_blocker, 0)
BOTH(Win_allocate, "win_allocate", 6, "", watch_blocker, 0)
BOTH(Win_allocate_shared, "win_allocate_shared", 6, "", watch_blocker, 0)
ONE(Win_create_dynamic, "win_create_dynamic", 3, "", watch_blocker, 0)
ONE(Win_fence, "win_fence", 2, "", watch_blocker, 0)
ONE(Win_wait, "win_wait", 1, "", watch_blocker, 0)
ONE(Win_free, "win_free", 1, "", watch_blocker, 0)
ONE(File_open, "file_open", 5, "", watch_blocker, 0)
ONE(File_close, "file_close", 1, "", watch_blocker, 0)
ONE(File_set_view, "file_set_view", 6, "", watch_blocker, 0)
ONE(File_set_size, "file_set_size", 2, "", watch_blocker, 0)
ONE(File_sync, "file_sync", 1, "", watch_blocker, 0)
BOTH(File_read_all, "file_read_all", 5, "", watch_blocker, 0)
BOTH(File_write_all, "file_write_all", 5, "", watch_blocker, 0)
BOTH(File_read_at_all, "file_read_at_all", 6, "", watch_blocker, 0)
BOTH(File_write_at_all, "file_write_at_all", 6, "", watch_blocker, 0)

/* So that watching begins before the program's first attribute. Fortran sets those by a private
 * route, but needs a key first, which in Open MPI comes from the last two (they follow "ompi_"). */
ONE(Comm_set_attr, "", 3, "", watch_blocker, never_blocks | has_callbacks)
ONE(Attr_put, "", 3, "", watch_blocker, never_blocks | has_callbacks)
ONE(Comm_create_keyval, "", 4, "", watch_blocker, never_blocks)
ONE(Keyval_create, "", 4, "", watch_blocker, never_blocks)
ONE(attr_create_keyval_aint, "", 7, "", watch_blocker, never_blocks)
ONE(attr_create_keyval_fint, "", 7, "", watch_blocker, never_blocks)

ONE(Finalize, "", 0, "", watch_finalize, has_callbacks)

#undef COLLECTIVE
#undef BOTH
#undef ONE
