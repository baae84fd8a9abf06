"""The pragmatic study's jobs: for each its stage, the settings that it sees, its files and its cost."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from refgames import Job, Precheck, Setup, Training
from refgames.captioning.corpus.coco import COCO_FILES
from refgames.captioning.corpus.layouts import corpus_folder
from refgames.captioning.models import REVISIONS, fetched, model_folder
from refgames.config.plugins import is_plug_in
from refgames.jobs.job import AFTER, Output
from refgames.runtime.seeds import seed_from
from refgames.studies.pragmatic import sources
from refgames.studies.pragmatic.grid import Method, methods, shown_difficulties, shown_methods
from refgames.studies.pragmatic.settings import RELEASED_WEIGHT, ROLES, Pragmatic, decoder_named


def plan(settings: Pragmatic, setup: Setup) -> list[Job | Precheck]:
    jobs = _Jobs(settings, setup)
    return [jobs.cells, jobs.description, jobs.samples, *jobs.by_people(), *jobs.prechecks()]


class _Jobs:
    """Each is made when another first reads it, so the plan holds only those that are needed."""

    def __init__(self, settings: Pragmatic, setup: Setup) -> None:
        self.settings, self.setup, self.grid = settings, setup, methods(settings)
        self.lender = sources.Lender(settings, setup) if settings.agents_from else None
        self.listing = cache(partial(sources.corpus_listing, settings))
        self.paths, self.likely = sources.users_paths(settings), sources.likely_images(settings, self.listing)
        self.feature_mb = sources.most_images(settings) * 2048 * 4 / 1e6
        self.output_cost = 5 if settings.text.whole_vocabulary else 0.3 if settings.corpus.synthetic else 2.5
        """Of our speaker's output layer, against one of 10,000 tokens."""
        self.precision = {"bfloat16": True} if settings.bfloat16 else {}
        """For the jobs that load a large pretrained model."""
        for name in ("model", "model_gb", "features", "agent", "views", "playing", "judging"):
            setattr(self, name, cache(getattr(self, name)))

    def job(self, stage: str, *arguments: Any, name: str = "", **options: Any) -> Job:
        """`stage` is "module:function", within refgames. The function gives its name to the step."""
        return Job(stage.partition(":")[2], name, f"refgames.{stage}", *arguments, **options, movable=self.paths)

    def numerical(self, *arguments: Any, **options: Any) -> Job:
        return self.job(*arguments, **options, threads=self.setup.threads)

    def download(self, *arguments: Any, **options: Any) -> Job:
        return self.job(*arguments, **options, folder=self.setup.cache, is_download=True, is_local=True)

    def model(self, name: str) -> Output | Path:
        return fetched(name, self.setup.cache)

    def checked_model(self, key: str, name: str, use: str) -> dict[str, Any]:
        """The inputs of a job that loads the model which the setting `key` names."""
        return {
            "model": self.model(name),
            AFTER: partial(sources.refuse_unfit, key, model_folder(name, self.setup.cache), use),
        }

    def model_gb(self, name: str) -> float:
        """Of its files. One that is not yet fetched is taken to be like the presets' own."""
        files = model_folder(name, self.setup.cache).glob("*.safetensors")
        return sum(file.stat().st_size for file in files) / 1e9 or 0.8

    def seat_gb(self, role: str) -> float:
        return self.model_gb(seat.model) if (seat := self.settings.seat(role)).kind == "pretrained" else 0

    @cached_property
    def corpus(self) -> Job:
        settings, corpus, count = self.settings, self.settings.corpus, sources.most_images(self.settings)
        reads: dict[str, Any] = {"trained_on": self.lender and partial(self.lender.file, "index_corpus", "corpus")}
        source = Path(corpus.path) if corpus.path else self.setup.cache / "coco2017"
        if corpus.path:
            reads[AFTER] = lambda: self.listing().files
        elif corpus.synthetic:
            reads["source"] = self.scenes
        else:
            reads[AFTER] = [self.coco_file(url) for url in COCO_FILES]
        return self.job(
            "captioning.corpus.index:index_corpus",
            {"corpus": "work/corpus{key}.parquet", "summary": "work/corpus{key}.json"},
            {
                "max_left_out": corpus.max_left_out,
                "wanted": sources.wanted_of_corpus(settings),
                "options": corpus.reading,
            },
            reads,
            reading=(lambda: self.listing().reading) if corpus.path else None,
            sources={"corpus": corpus.path or corpus.builtin, "agents_from": settings.agents_from},
            unchecked={} if corpus.synthetic else {"source": source},
            memory_mb=2000 + count / 100,
            seconds=1 + self.likely / (2000 if corpus.synthetic else 150),
        )

    def coco_file(self, url: str) -> Output:
        name, sizes = Path(url).name, {Path(each).name: size for each, (_, size) in COCO_FILES.items()}
        writes, settings = {"file": "coco2017/{key}"}, {"url": url, "md5": COCO_FILES[url][0], "sizes": sizes}
        stage = "captioning.corpus.coco:download_coco"
        return self.download(stage, writes, settings, name=name, disk_mb=sizes[name] / 1e6)["file"]

    @cached_property
    def scenes(self) -> Output:
        sizes = {"train": self.settings.corpus.train_scenes, "dev": self.settings.corpus.dev_scenes}
        cost: dict[str, Any] = {"seconds": 1 + self.likely / 1500, "disk_mb": self.likely / 1000}
        job = self.job("captioning.corpus.scenes:draw_scenes", {"folder": "work/scenes{key}/"}, sizes, **cost)
        return job["folder"]

    def with_images(self, job: Job) -> Job:
        """Its stage gets the folder of the images. What they hold reaches it through the index of the corpus."""
        job.reads = {**job.reads, "corpus": self.corpus["corpus"]}
        if self.settings.corpus.synthetic:
            job.reads["root"] = self.scenes
        else:
            job.unchecked = {**job.unchecked, "root": corpus_folder(Path(str(self.corpus.unchecked["source"])))}
        return job

    @cached_property
    def captions(self) -> Job:
        return self.job(
            "captioning.vocabulary:tokenize_captions",
            {"captions": "work/captions{key}.safetensors", "tokenizer_copy": "work/tokenizer{key}.json"},
            self.settings.text.model_dump(exclude={"tokenizer"}),
            {
                "corpus": self.corpus["corpus"],
                "tokenizer": self.model(self.settings.text.tokenizer),
                "trained_on": self.lender and partial(self.lender.file, "tokenize_captions", "captions"),
            },
            memory_mb=2000 + sources.most_images(self.settings) / 50,
            seconds=3 + self.likely / 2000,
            disk_mb=3 + self.likely / 2000,
        )

    def features(self, model: str) -> list[Output]:
        images, share = self.settings.images, self.likely / self.settings.images.shards
        jobs = (
            self.numerical(
                "captioning.features:extract_features",
                {"features": "work/features/{key}.safetensors"},
                {"size": images.size, "crop_pct": images.crop_pct, "shard": shard, "shards": images.shards},
                self.checked_model(sources.encoders(self.settings)[model], model, "encoder"),
                name=f"{sources.folder_name(model)}{{at}}/{shard}",
                memory_mb=4000,
                seconds=8 + share * (images.size / 224) ** 2 / 11,
                disk_mb=share * 0.005,
                gpu_speedup=8,
            )
            for shard in range(images.shards)
        )
        return [self.with_images(job)["features"] for job in jobs]

    @cached_property
    def games(self) -> Output:
        settings, encoder = self.settings, self.checked_model("caption_encoder", self.settings.caption_encoder, "text")
        embedding = self.numerical(
            "captioning.similarity:embed_captions",
            {"embeddings": "work/caption_embeddings{key}.safetensors"},
            reads={"corpus": self.corpus["corpus"], **encoder},
            memory_mb=4000,
            seconds=8 + self.likely / (500 if settings.corpus.synthetic else 50),
            disk_mb=self.likely / 2000,
            gpu_speedup=5,
        )
        drawing = settings.model_dump(include={"distractors", "difficulties", "hard_pool"})
        return self.job(
            "captioning.games:draw_games",
            {"games": "work/games{key}.parquet"},
            {"count": settings.games, "seed": settings.game_seed, **drawing},
            {
                "corpus": self.corpus["corpus"],
                "features": self.features(settings.images.encoder)
                if sources.needs_similarity(settings, "visual")
                else None,
                "embeddings": embedding["embeddings"] if sources.needs_similarity(settings, "text") else None,
            },
            memory_mb=3000 + 4 * self.feature_mb,
            seconds=3 + settings.games / 200,
        )["games"]

    def agent(self, role: str, seed: int) -> Job:
        settings = self.settings
        agent, encoder = settings.training(role), settings.encoder_of(role)
        seconds_per_image = agent.hidden / 256 * (self.output_cost if role == "speaker" else 0.4) / 150
        scaling = settings.images.model_dump(include={"size", "crop_pct"})
        return self.numerical(
            "captioning.training:train_agent",
            {"weights": "work/agents/{key}.safetensors"},
            {"role": role, "seed": seed, "agent": agent},
            {"captions": self.captions["captions"], "features": self.features(encoder)},
            name=f"{seed}/{role}",
            sources={"corpus": settings.corpus, "encoder": encoder, **scaling},
            training=Training("agent.epochs", rounded=("features",)),
            is_tidy=True,
            memory_mb=3000 + 4 * self.feature_mb,
            seconds=4 + agent.epochs * self.likely * seconds_per_image,
            disk_mb=agent.hidden / 256 * 50 * self.output_cost,
            gpu_speedup=20,
        )

    def views(self, role: str, part: str) -> list[Output]:
        """What a pretrained model makes of the games' targets or distractors. A listener and a judge may share them."""
        settings = self.settings
        seat, shards, speaks = settings.seat(role), settings.images.shards, role == "speaker"
        images: float = settings.games * (1 if part == "targets" else settings.distractors * len(settings.difficulties))
        images, gb = min(images, self.likely / 4) / shards, self.model_gb(seat.model)
        work = images * gb * (17 if speaks and settings.speaker.split_images else 1)
        disk_mb = 8 * work if speaks else images * 0.004
        jobs = (
            self.numerical(
                "captioning.pretrained.players:encode_images",
                {"views": "work/views/{key}.safetensors"},
                {"speaker": seat if speaks else None, "part": part, "shard": shard, "shards": shards, **self.precision},
                {"games": self.games, **self.checked_model(f"{role}.model", seat.model, role)},
                name=f"{sources.folder_name(seat.model)}{{at}}/{part}-{shard}",
                memory_mb=2500 + 4000 * gb + 3 * disk_mb,  # its weights may be in 16 bits, and a CPU holds them twice
                seconds=8 + work * (3.5 if speaks else 0.4),
                disk_mb=disk_mb,
                gpu_speedup=10,
            )
            for shard in range(shards)
        )
        return [self.with_images(job)["views"] for job in jobs]

    def seating(self, job: Job, seed: int, *roles: str, with_distractors: bool = True) -> Job:
        """Gives a job all that these roles read. They share an encoder."""
        settings, reads = self.settings, {**job.reads, "games": self.games}
        for role in roles:
            seat = settings.seat(role)
            if seat.kind == "lstm":
                reads |= {"captions": self.captions["captions"], "tokenizer": self.captions["tokenizer_copy"]}
                reads["features"] = self.features(settings.encoder_of(role))
                theirs = self.lender and partial(self.lender.file, "train_agent", "weights", role=role, seed=seed)
                reads[role] = theirs or self.agent(role, seed)["weights"]
            elif seat.kind == "pretrained":
                parts = ["targets", "distractors"] if role != "speaker" or with_distractors else ["targets"]
                reads[f"{role}_views"] = [each for part in parts for each in self.views(role, part)]
                reads[role], job.settings = self.model(seat.model), {**job.settings, **self.precision}
            else:
                job.loads += (seat.model,)
        job.reads, job.sources = reads, self.lender.agent_settings if self.lender else {}
        return self.with_images(job)

    def playing(self, method: Method, seed: int) -> Job:
        settings, decoder = self.settings, decoder_named(method.decoder).function
        speaker_gb, listener_gb = self.seat_gb("speaker"), self.seat_gb("listener")
        # By name, like the decoder, so that an edit to either outdates only the games that use it.
        rsa = None if method.rationality is None else "refgames.decoding.rsa:incremental_rsa"
        texts, shown = settings.games * method.samples, settings.distractors + 1
        steps = texts * settings.max_length * (shown * len(settings.difficulties) if rsa else 1)
        step_seconds = speaker_gb / 80 or settings.speaker.hidden / 256 * self.output_cost / 25_000
        beliefs_mb = 250 * shown * self.output_cost if rsa else 0  # for each of a chunk's rows, images and tokens
        job = self.numerical(
            "captioning.play:play_games",
            {"record": "work/play/{key}.parquet", "timing": "work/play/{key}.json"},
            {
                **{f"{role}_seat": settings.seat(role) for role in ("speaker", "listener")},
                **_decoding(settings, method, seed),
                "rationality": method.rationality,
                "labels": {"seed": seed, "method": method.name},
            },
            name=f"{seed}/{method.name}",
            unchecked={"decoder": decoder, "rsa": rsa},
            loads=(decoder, rsa) if rsa else (decoder,),
            is_tidy=True,
            memory_mb=3500 + 3 * self.feature_mb + steps / 1000 + beliefs_mb + 4000 * (speaker_gb + listener_gb),
            seconds=3.5 + steps * step_seconds + texts * listener_gb / 10,
            disk_mb=steps / 300_000,
            gpu_speedup=5,
        )
        return self.seating(job, seed, "speaker", "listener", with_distractors=method.may_ask_for_distractors)

    def records(self, seed: int) -> list[Output]:
        return [self.playing(method, seed)["record"] for method in self.grid]

    def judging(self, seed: int) -> Job:
        settings, size = self.settings, self.seat_gb("judge")
        texts = settings.games * sum(method.samples for method in self.grid)
        job = self.numerical(
            "captioning.play:judge_games",
            {"verdicts": "work/verdicts/{key}.parquet", "on_captions": "work/corpus_play/{key}.parquet"},
            {"judge_seat": settings.seat("judge"), "seed": settings.game_seed},
            {"records": self.records(seed)},
            name=str(seed),
            memory_mb=3000 + 4 * self.feature_mb + size * (4000 + texts / 200),
            seconds=3 + texts * (len(settings.difficulties) / 20_000 + size / 10),
            disk_mb=texts / 500_000,
            gpu_speedup=5,
        )
        return self.seating(job, seed, "judge")

    def fluency(self, seed: int) -> Job:
        settings = self.settings
        return self.numerical(
            "captioning.fluency:score_fluency",
            {"fluency": "work/fluency/{key}/texts.parquet", "samples": "work/fluency/{key}/samples.parquet"},
            {
                **settings.fluency.model_dump(exclude={"model"}),
                **self.precision,
                "seed": settings.game_seed,
                "speaker_weights": sorted({*settings.weight_sweep, settings.speaker_weight, RELEASED_WEIGHT, 1}),
                "length_alpha": settings.length_alpha,
            },
            {"records": self.records(seed), **self.checked_model("fluency.model", settings.fluency.model, "text")},
            name=str(seed),
            memory_mb=4000,
            seconds=10 + len(self.grid) * min(settings.games, settings.fluency.games) / 25,
            gpu_speedup=5,
        )

    @cached_property
    def cells(self) -> Job:
        settings, seeds = self.settings, self.settings.seeds
        played = [self.playing(method, seed) for seed in seeds for method in self.grid]
        scored, judged = [*map(self.fluency, seeds)], [*map(self.judging, seeds)]
        choice = settings.model_dump(include={"seeds", "speaker_weight", "weight_sweep", "length_alpha"})
        names = [method.name for method in shown_methods(settings)]
        shown = {"shown_methods": names, "shown_difficulties": shown_difficulties(settings)}
        return self.job(
            "studies.pragmatic.aggregate:aggregate_cells",
            {"tables": "work/points/pragmatic{key}/"},
            {"methods": self.grid, **choice, "fluency_games": settings.fluency.games, **shown},
            {
                "records": [job["record"] for job in played],
                "timings": [job["timing"] for job in played],
                "fluency": [job["fluency"] for job in scored],
                "fluency_samples": [job["samples"] for job in scored],
                "verdicts": [job["verdicts"] for job in judged],
                "corpus_records": [job["on_captions"] for job in judged],
            },
            memory_mb=2000 + len(played) * settings.games / 200,
            seconds=2 + len(played) * settings.games / 2500,
            disk_mb=len(played) * settings.games / 20_000,
        )

    @property
    def description(self) -> Job:
        captions = self.captions["captions"] if self.settings.seated("lstm") else None
        reads, writes = {"summary": self.corpus["summary"], "captions": captions}, "pragmatic/aggregates/corpus.json"
        return self.job("captioning.vocabulary:describe_corpus", {"file": writes}, reads=reads, is_local=True)

    @cached_property
    def samples(self) -> Job:
        shown, seed = shown_methods(self.settings), self.settings.seeds[0]
        records = [self.playing(method, seed)["record"] for method in shown]
        choice = self.settings.model_dump(include={"speaker_weight", "length_alpha"})
        job = self.job(
            "studies.pragmatic.aggregate:pick_samples",
            {"samples": "pragmatic/aggregates/samples.json", "pictures": "pragmatic/pictures/"},
            {"methods": shown, **choice, "shown_difficulties": shown_difficulties(self.settings)},
            {"games": self.games, "records": records, "verdicts": self.judging(seed)["verdicts"]},
        )
        return self.with_images(job)

    def by_people(self) -> Iterator[Job]:
        if (people := self.settings.people).answers:
            reads: Any = {
                "folder": Path(people.answers),
                "samples": self.samples["samples"],
                "tables": self.cells["tables"],
            }
            writes, settings = {"verdicts": "pragmatic/aggregates/people.parquet"}, {"people": people}
            yield self.job("studies.pragmatic.people:judge_by_people", writes, settings, reads, is_local=True)

    def prechecks(self) -> Iterator[Precheck]:
        def of_model(name: str, function: str, **arguments: Any) -> Precheck:
            arguments["folder"], memory = model_folder(name, self.setup.cache), 2500 + 4000 * self.model_gb(name)
            return Precheck(name, f"refgames.{function}", arguments, model=self.model(name), memory_mb=memory)

        def of_plug_in(name: str, kind: str, arguments: dict[str, Any]) -> Precheck:
            return Precheck(name, f"refgames.captioning.prechecks:try_{kind}", arguments, (name,))

        for method in (method for method in self.grid if is_plug_in(method.decoder)):
            yield of_plug_in(method.decoder, "decoder", _decoding(self.settings, method, seed=0))
        for encoder in sources.encoders(self.settings):
            if encoder not in REVISIONS or not encoder.startswith("timm/"):  # the presets' own need none
                yield of_model(encoder, "captioning.features:try_encoder")
        for role in ROLES:
            seat, speaks = self.settings.seat(role), role == "speaker"
            if seat.kind == "plug-in":
                yield of_plug_in(seat.model, "speaker" if speaks else "listener", {})
            elif seat.kind == "pretrained" and speaks:
                yield of_model(seat.model, "captioning.pretrained.players:try_captioner", seat=seat)
            elif seat.kind == "pretrained":
                yield of_model(seat.model, "captioning.pretrained.players:try_dual_encoder")


def _decoding(settings: Pragmatic, method: Method, seed: int) -> dict[str, Any]:
    decoder, own = decoder_named(method.decoder), asdict(method)
    values = {**dict(settings), **own, "groups": method.groups or method.samples}
    values["top_k"] = settings.tokens_offered(method.samples)
    # The seed is shared by an agent seed's samplers, and is the same whatever else the grid holds.
    values["seed"] = seed_from(settings.game_seed, seed)
    options = {argument: values[source] for argument, source in decoder.options.items()}
    # What its entry in the grid sets, a plug-in must take.
    options |= {key: own[key] for key in decoder.offered if own.get(key) is not None}
    offered = {
        key: values[key] for key in decoder.offered if key not in options and (key not in own or key == "groups")
    }
    return {"options": {"samples": method.samples, "max_length": settings.max_length, **options}, "offered": offered}
