// Every command has the same defaults, and every answer names its guesses.

#include "tests/cli/job_folder.hpp"

namespace scalecast::testing {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::StartsWith;

TEST(Defaults, ALanguageModelAloneIsPricedInBf16WithAdamW) {
  const JobFolder job("model: llama3.2-1b\ngoal: {tokens: 1B, cloud: lambda}");
  const Json alone = job.json("choose job.yaml")["best"];
  EXPECT_EQ(alone["usd"],
            job.json("choose job.yaml --set training.precision=bf16 --set training.optimizer=adamw")["best"]["usd"]);
  EXPECT_EQ(alone["job"]["precision"], "bf16 (assumed)");
  EXPECT_EQ(alone["job"]["optimizer"], "adamw (assumed)");
}

TEST(Defaults, PrecisionFollowsTheModelAndTheHardwareInInitToo) {
  for (const auto& [options, precision, optimizer] : {std::tuple{"--model gpt2 --gpu L4", "bf16", "adamw"},
                                                      {"--model bert-base --gpu T4", "fp16", "adamw"},
                                                      {"--model gpt2 --gpu K80", "fp32", "adamw"},
                                                      {"--model gpt2 --gpus 0", "fp32", "adamw"},
                                                      {"--model resnet18 --gpu T4", "fp32", "sgd"}}) {
    const JobFolder job;
    ASSERT_EQ(job.run(std::string("init -o job.yaml ") + options).status, 0) << options;
    const Json written = job.simulate(),
               unset = job.simulate("--set training.precision=null --set training.optimizer=null");
    EXPECT_EQ(written["job"]["precision"], std::string(precision) + " (assumed)") << options;
    EXPECT_EQ(written["job"]["optimizer"], std::string(optimizer) + " (assumed)") << options;
    EXPECT_EQ(speed(written), speed(unset)) << options;
  }
}

TEST(Defaults, AdaptersGetFrozenWeightsInTheDefaultPrecision) {
  const JobFolder job("model: llama3.2-1b\ntraining: {lora: {rank: 8}}\ncluster: {workers: {gpu: L4}}");
  EXPECT_NEAR(job.simulate()["memory"]["weights_bytes"], 2 * 1.236e9, 0.02e9);
  EXPECT_NEAR(job.simulate("--set cluster.workers.gpu=K80")["memory"]["weights_bytes"], 4 * 1.236e9, 0.02e9);
}

TEST(Defaults, CalibrateAndRunTrainALanguageModelInFp32OnTheCpu) {
  const JobFolder job(
      "model: {transformer: {layers: 1, hidden: 32, heads: 2, vocabulary: 64}}\ntraining: {sequence_length: 8}");
  const Json profile = job.json("calibrate job.yaml --budget 2s -o profile.json");
  EXPECT_EQ(profile["compute"]["precision"], "fp32");
  EXPECT_EQ(profile["compute"]["optimizer"], "adamw");
  const Finished run = job.run("run job.yaml --steps 3");
  EXPECT_EQ(run.status, 0) << run.err;
}

TEST(Defaults, AFastLinkIsRdmaInEveryCommand) {
  const JobFolder job(R"(
model: llama3.2-3b
training: {strategy: fsdp}
cluster: {workers: {count: 2, gpus: 8, gpu: H100}, network: {bandwidth: 1600Gbps}}
goal: {tokens: 1B})");
  const std::string rdma = " --set cluster.network.transport=rdma";
  const double unstated = speed(job.simulate());
  EXPECT_EQ(unstated, speed(job.simulate(rdma)));
  EXPECT_GT(unstated, 5 * speed(job.simulate("--set cluster.network.transport=tcp")));
  EXPECT_EQ(job.json("choose job.yaml --keep-cluster")["best"]["hours"],
            job.json("choose job.yaml --keep-cluster" + rdma)["best"]["hours"]);
  job.write("job.yaml", job.read("job.yaml") + "\nobserved: {samples_per_second: " + std::to_string(unstated) + "}");
  const Json diagnosis = job.json("diagnose job.yaml");
  EXPECT_NEAR(diagnosis["expected_samples_per_second"], unstated, 0.05 * unstated);
  EXPECT_NE(diagnosis["healthy"], false);
}

TEST(Defaults, TheLinkFollowsTheMachinesAndWhatTalksOverIt) {
  const JobFolder job;
  ASSERT_EQ(job.run("init --model gpt2 --gpu H100 --gpus 8 --workers 2 -o job.yaml").status, 0);
  const auto link = [&](const std::string& flags) { return job.understood("cluster", flags); };
  EXPECT_THAT(link(""), HasSubstr("3,200 Gbps (assumed) over RDMA (assumed)"));
  EXPECT_THAT(link("--set cluster.workers.gpu=T4"), HasSubstr("10 Gbps (assumed) over TCP (assumed)"));
  EXPECT_THAT(link("--set cluster.network.bandwidth=25Gbps"), HasSubstr("25 Gbps over TCP (assumed)"));
  for (const char* sockets : {"training.collectives=gloo", "cluster.servers.count=2", "training.framework=native"})
    EXPECT_THAT(link(std::string("--set cluster.network.bandwidth=400Gbps --set ") + sockets), HasSubstr("TCP"))
        << sockets;
}

TEST(JobAsUnderstood, OpensEveryAnswerInEveryForm) {
  const JobFolder job(R"(
model: llama3.2-1b
training: {batch_size: 2, sequence_length: 512, lora: {rank: 16, targets: all, base_precision: nf4}}
cluster: {workers: {gpus: 2, gpu: L4}}
goal: {tokens: 10M, keep_cluster: true}
observed: {samples_per_second: 10})");
  const auto names_the_job =
      AllOf(HasSubstr("llama3.2-1b"), HasSubstr("QLoRA of rank 16"), HasSubstr("bf16 (assumed)"),
            HasSubstr("adamw (assumed)"), HasSubstr("512 a sequence, batch 2"), HasSubstr("2 GPUs, L4"));
  for (const std::string command : {"simulate", "choose", "diagnose"}) {
    const std::string text = job.run(command + " job.yaml --html " + command + ".html").out;
    EXPECT_THAT(text.substr(0, text.find("\n\n")), AllOf(StartsWith("Model:"), names_the_job)) << command;
    const std::string page = job.read(command + ".html");
    EXPECT_THAT(page.substr(0, page.find("<h1")), names_the_job) << command;
    const Finished json = job.run(command + " job.yaml --json");
    EXPECT_THAT(json.out, StartsWith("{\n  \"job\""));
    EXPECT_THAT(json.json()["job"].dump(), names_the_job) << command;
    EXPECT_THAT(json.json()["job"]["assumed"].get<Names>(),
                AllOf(Contains("training.precision"), Not(Contains("training.batch_size"))));
  }
  ASSERT_EQ(job.run("choose job.yaml --csv table.csv").status, 0);
  EXPECT_THAT(split(job.read("table.csv"), '\n')[1], names_the_job);
}

TEST(JobAsUnderstood, WhatInitGuessedStaysAGuessUntilTheUserSaysIt) {
  const JobFolder job;
  ASSERT_EQ(job.run("init --model resnet18 -o job.yaml").status, 0);
  EXPECT_THAT(job.understood("tokens"), HasSubstr("batch 32 (assumed)"));
  EXPECT_THAT(job.understood("cluster"), HasSubstr("1 machine (assumed)"));
  EXPECT_THAT(job.json("diagnose job.yaml --set 'observed={samples_per_second: 50}'")["job"]["tokens"].dump(),
              HasSubstr("batch 32 (assumed)"));
  EXPECT_THAT(job.understood("tokens", "--set training.batch_size=32"), Not(HasSubstr("assumed")));
  std::string edited = job.read("job.yaml");
  job.write("job.yaml", edited.replace(edited.find(" batch_size: 32"), 15, " batch_size: 48"));
  EXPECT_EQ(job.understood("tokens"), "batch 48, global batch 48");
  EXPECT_THAT(job.refusal("simulate job.yaml --set assumed=yes"), HasSubstr("assumed lists dotted keys"));
}

TEST(JobAsUnderstood, AGuessedPrecisionFollowsTheNextGpuAndAStatedOneDoesNot) {
  const JobFolder job;
  ASSERT_EQ(job.run("init --model gpt2 -o job.yaml").status, 0);
  EXPECT_EQ(job.understood("precision", "--set cluster.workers.gpu=T4"), "fp16 (assumed)");
  EXPECT_THAT(job.refusal("simulate job.yaml --set cluster.workers.gpu=T4 --set training.precision=bf16"),
              HasSubstr("has no bf16"));
}

TEST(UnknownModels, StopInitWhateverSizeTheirNameGives) {
  const JobFolder job;
  for (const std::string name : {"Maker/Novel-27B", "Qwen/Qwen3-17B", "someone/llama-27b", "$MODEL"}) {
    job.write("tune.yml", "base_model: " + name + "\nsequence_len: 1024\nadapter: lora\n");
    EXPECT_THAT(job.refusal("init tune.yml -o job.yaml"), HasSubstr("Give its config.json")) << name;
    EXPECT_FALSE(job.has("job.yaml"));
  }
}

TEST(UnknownModels, AFineTuneOfAGivenSizeCostsWhatAKnownModelDoesInProportion) {
  const JobFolder job;
  job.write("tune.yml",
            "base_model: Maker/Novel-27B\nsequence_len: 4096\nmicro_batch_size: 4\ngradient_accumulation_steps: 4\n"
            "adapter: lora\nlora_r: 32\nlora_target_linear: true\noptimizer: adamw_bnb_8bit\n"
            "gradient_checkpointing: true\nliger_fused_linear_cross_entropy: true\n");
  ASSERT_EQ(job.run("init tune.yml --model 27B -o job.yaml").status, 0);
  const std::string choose =
      "choose job.yaml --set goal.tokens=540M --keep-cluster --set cluster.workers.gpu=H200 --set "
      "cluster.workers.price=3";
  const Json sized = job.json(choose)["best"], known = job.json(choose + " --set model=qwen3-32b")["best"];
  EXPECT_NEAR(sized["usd"].get<double>() / known["usd"].get<double>(), 27 / 32.8, 0.08);
  EXPECT_NEAR(sized["memory"]["weights_bytes"], 54e9, 2e9);
  EXPECT_THAT(sized["job"]["model"].dump(), AllOf(HasSubstr("27B"), HasSubstr("assumed")));
}

TEST(UnknownModels, ASizeAloneIsAUsualDecoderWithAWideRange) {
  const JobFolder job(R"(
model: {parameters: 8.03B}
training: {sequence_length: 8192, strategy: fsdp}
cluster: {workers: {gpus: 8, gpu: H100}})");
  const Json sized = job.simulate(), real = job.simulate("--set model=llama3-8b");
  const auto memory = [](const Json& result) { return result["memory"]["device_bytes"].get<double>(); };
  EXPECT_NEAR(speed(sized) / speed(real), 1, 0.1);
  EXPECT_NEAR(memory(sized) / memory(real), 1, 0.1);
  EXPECT_GT(range_ratio(sized), 1.5 * range_ratio(real));
  EXPECT_LT(memory(job.simulate("--set training.recompute=full")), 0.7 * memory(sized));
  EXPECT_LT(job.simulate("--set training.parallel.tensor=4")["global_batch"], sized["global_batch"]);
  EXPECT_THAT(job.understood("tokens", "--set training.sequence_length=null"), HasSubstr("2048 a sequence (assumed)"));
  EXPECT_THAT(
      job.understood("model",
                     "--set model.parameters=25M --set training.sequence_length=null --set training.batch_size=8"),
      Not(HasSubstr("decoder")));
}

TEST(VagueGpus, AreSaidToBeAssumed) {
  const JobFolder job("model: gpt2\ncluster: {workers: {gpu: A100}}");
  EXPECT_THAT(job.understood("cluster"), HasSubstr("A100-SXM4-40GB (assumed)"));
  for (const auto& [name, vague] :
       {std::pair{"a100", true}, {"v100", true}, {"h100", true}, {"t4", false}, {"a100-sxm4-80gb", false}}) {
    job.write("run.sbatch", std::string("#!/bin/bash\n#SBATCH --gres=gpu:") + name + ":4\nsrun python train.py\n");
    EXPECT_EQ(job.json("inspect run.sbatch")["assumed"].dump().find("cluster.workers.gpu\"") != std::string::npos,
              vague)
        << name;
  }
}

TEST(VagueGpus, AJobThatRanGetsTheKindInWhichItFits) {
  const JobFolder job;
  job.write("run.sbatch",
            "#!/bin/bash\n#SBATCH --gres=gpu:a100:4\ntorchrun --nproc_per_node 4 train.py --model_name_or_path "
            "meta-llama/Meta-Llama-3-8B --per_device_train_batch_size 1 --max_length 2048 --bf16 --fsdp full_shard\n");
  std::string log;
  for (int step = 1; step <= 30; ++step) log += "step " + std::to_string(step) + " loss 2.1 step_time 0.7s\n";
  job.write("run.log", log);
  ASSERT_EQ(job.run("init run.sbatch -o job.yaml").status, 0);
  EXPECT_THAT(job.understood("cluster"), HasSubstr("A100-SXM4-40GB (assumed)"));
  EXPECT_EQ(job.simulate()["memory"]["fits"], false);

  const auto larger = HasSubstr("A100-SXM4-80GB (assumed)");
  EXPECT_THAT(job.json("diagnose job.yaml run.log")["job"].dump(), larger);
  EXPECT_THAT(job.json("diagnose job.yaml run.sbatch run.log --set cluster.workers.gpu=null")["job"].dump(), larger);
  EXPECT_THAT(job.understood("cluster", "--set 'observed={step_time: 0.7s}'"), larger);
  EXPECT_THAT(job.json("diagnose job.yaml run.log --set cluster.workers.gpu=A100-SXM4-40GB")["job"].dump(),
              HasSubstr("40GB"));
  EXPECT_THAT(job.json("diagnose job.yaml run.log --set model=llama3.2-1b")["job"].dump(), HasSubstr("40GB (assumed)"));

  ASSERT_EQ(job.run("init run.sbatch run.log -o ran.yaml").status, 0);
  const Json ran = job.json("simulate ran.yaml --no-advice");
  EXPECT_THAT(ran["job"].dump(), larger);
  EXPECT_EQ(ran["memory"]["fits"], true);
}

}  // namespace scalecast::testing
