#pragma once

#include <string_view>
#include <utility>

namespace xrun {

// Flags of mpirun, Hydra and horovodrun that xrun lacks, and the nearest alternative.
inline constexpr std::pair<std::string_view, std::string_view> unsupported_flags[] = {
    // Placement
    {"--rankfile -rf -rankmap --rank-by -order-nodes", "order the hosts in -H, and use --map-by"},
    {"--npersocket", "use -N with the node's total, and --map-by socket"},
    {"--ppr", "use --map-by ppr:N:node"},
    {"--nolocal -skip-launch-node", "leave this host out of -H or --hostfile"},
    {"--default-hostfile --add-host --add-hostfile", "use -H or --hostfile"},
    {"--cpu-set --cpu-list --slot-list", "use --bind-to, or run the program under taskset"},
    {"--use-hwthread-cpus", "slots come from the host list, and --bind-to core binds whole cores"},
    {"-membind", "run the program under numactl, or use --bind-to numa"},
    {"-gpus-per-proc", "use --gpus-per-rank K --gpu-bind isolate"},
    {"-usize", "use -np; a job cannot grow"},
    // Programs and their environment
    {"--app -configfile", "join the programs with ':' on the command line"},
    {"-genvlist -envlist", "all variables are forwarded; -x NAME forces a host's own through"},
    {"-genvnone -envnone", "all variables are forwarded; run xrun itself under env -i"},
    {"--path", "use -x PATH=..., or give the program's whole path"},
    {"--prefix --noprefix", "PATH and LD_LIBRARY_PATH are forwarded; see also --agent-path"},
    {"--preload-binary --preload-files -s", "copy the files to the hosts first"},
    {"--set-cwd-to-session-dir", "use --wdir"},
    {"--tune -am", "give each setting with --mca, or use -x OMPI_MCA_mca_base_param_files=FILE"},
    {"--runtime-options", "see xrun --help-all for deadlines, output and --dry-run"},
    // Output
    {"--output -outfile-pattern -errfile-pattern",
     "use --output-dir, --tag-output or --timestamp-output"},
    {"-prepend-pattern", "use --tag-output"},
    {"--xml --xml-file --xterm", "use --tag-output or --output-dir"},
    {"-print-all-exitcodes", "xrun names the first rank to fail, and exits with its status"},
    {"--display --display-allocation --display-devel-map --display-topo --do-not-launch",
     "use --dry-run, --display-map or --report-bindings"},
    {"--debug -d --debug-devel --debug-daemons --leave-session-attached --show-progress -profile",
     "use -v"},
    {"--debugger -tv", "start the debugger as the program, with --stdin for its rank"},
    {"--get-stack-traces --report-state-on-timeout", "--stall-timeout names the rank awaited"},
    {"-info --check-build -cb",
     "use xrun --version; for Horovod's build, horovodrun --check-build"},
    // Starting and ending
    {"-launcher-exec -bootstrap-exec", "put the ssh that you want first in PATH"},
    {"-bootstrap -rmk --jsrun", "use --launcher"},
    {"--launch-agent", "use --agent-path"},
    {"-localhost -disable-hostname-propagation", "xrun proves its addresses; --nic limits them"},
    {"-enable-x", "xrun forwards no X display; use -x DISPLAY=HOST:N"},
    {"--ompi-server --report-uri --report-pid --hnp --dvm -nameserver",
     "jobs cannot be joined; run the programs as one job, with ':'"},
    {"--enable-recovery --continuous --with-ft -disable-auto-cleanup",
     "a failed rank ends the job; restart it from a checkpoint"},
    {"--max-np --max-num-proc --host-discovery-script --slots-per-host "
     "--elastic-timeout --reset-limit --blacklist-cooldown-range",
     "elastic Horovod needs horovodrun; give a fixed -np with -H or --hostfile, and perhaps "
     "--min-np"}};

}  // namespace xrun
