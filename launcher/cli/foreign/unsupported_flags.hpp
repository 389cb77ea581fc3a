#pragma once

#include <string_view>
#include <utility>

namespace xrun {

// Other launchers' flags that xrun lacks, and the nearest alternative.
inline constexpr std::pair<std::string_view, std::string_view> unsupported_flags[] = {
    // Placement
    {"-rankmap -order-nodes", "order the hosts in -H, or use --rankfile"},
    {"--add-host --add-hostfile", "use -H or --hostfile"},
    {"--soft", "give one number with -np"},
    // Programs and their environment
    {"--umask", "ranks get xrun's own umask"},
    {"--rlimits", "ranks get xrun's own resource limits"},
    {"-check_mpi -check -trace", "preload the tool's library with -x LD_PRELOAD=FILE"},
    {"-gtool -gtoolfile -aps -mps",
     "put the tool in front of the program, with ':' for some ranks"},
    {"--preload-binary --preload-files --transfer", "copy the files to the hosts first"},
    {"--set-cwd-to-session-dir", "use --wdir"},
    // Output
    {"-outfile -errfile -outfile-pattern -errfile-pattern",
     "use --output-dir, --tag-output or --timestamp-output"},
    {"--xml --xml-file --xterm", "use --tag-output or --output-dir"},
    {"--display-topo", "use --dry-run, --display-map or --report-bindings"},
    {"--debug -profile", "use -v"},
    {"--debugger -tv -gdb", "start the debugger as the program, with --stdin for its rank"},
    {"-info --check-build -cb",
     "use xrun --version; for Horovod's build, horovodrun --check-build"},
    // Starting and ending
    {"--jsrun", "use --launcher"},
    {"--launch-agent", "use --agent-path"},
    {"--single-node-vni", "xrun asks for no Slingshot VNI"},
    {"-enable-x", "xrun forwards no X display; use -x DISPLAY=HOST:N"},
    {"--ompi-server --report-uri --report-pid --hnp --dvm -nameserver",
     "jobs cannot be joined; run the programs as one job, with ':'"},
    {"--enable-recovery --continuous --with-ft -disable-auto-cleanup --no-abort-on-failure",
     "a failed rank ends the job; restart it from a checkpoint"},
    // torchrun, deepspeed and accelerate launch
    {"--print-completion", "xrun installs its completions for bash and zsh"},
    {"--include --exclude",
     "name the hosts with -H a:2,b:2, and their GPUs with -x CUDA_VISIBLE_DEVICES=0,1"},
    {"--launcher_args", "use --ssh-option or --srun-args"},
    {"--enable_each_rank_log", "use --output-dir"},
    {"--bind_cores_to_rank --bind_core_list", "use --bind-to core"},
    {"--elastic_training --min_elastic_nodes --max_elastic_nodes",
     "use --nnodes MIN:MAX and --max-restarts"},
    {"--venv_script", "activate the environment first; PATH is forwarded"},
    {"--save_pid", "xrun --status lists the jobs and their pids"},
    {"--autotuning", "DeepSpeed's autotuner needs the deepspeed command"},
    {"--config_file",
     "give accelerate's --num_processes and --mixed_precision as flags, and its other settings to "
     "Accelerator or TrainingArguments"},
    {"--use-deepspeed --deepspeed-config-file --zero-stage",
     "use -x ACCELERATE_USE_DEEPSPEED=true, with -x ACCELERATE_DEEPSPEED_CONFIG_FILE=FILE or -x "
     "ACCELERATE_DEEPSPEED_ZERO_STAGE=N"},
    {"--gradient-accumulation-steps", "use -x ACCELERATE_GRADIENT_ACCUMULATION_STEPS=N"},
    {"--deepspeed-multinode-launcher --deepspeed-hostfile", "use --hostfile or --main_process_ip"},
    {"--use-fsdp", "use -x ACCELERATE_USE_FSDP=true, and -x FSDP_NAME=VALUE for each --fsdp_name"}};

}  // namespace xrun
