"""Stands in for Hadoop's native container-executor. It refuses what that one refuses.

tests/oracle/executor.jsonl has the answers that both must give. With root, setuid-launcher.c runs this. Without, it
changes no user, checks no owner, and its cgroups are plain directories.

Arguments: the host's root, the path of the program that was called, the caller's uid, and then the executor's own.
"""

import ctypes
import grp
import os
import pwd
import runpy
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress

ROOT, PROGRAM, CALLER = sys.argv[1], os.path.realpath(sys.argv[2]), int(sys.argv[3])
PROGRAM_FILE = os.stat(PROGRAM)
CFG_PATH = os.path.realpath(f"{PROGRAM}/../../etc/hadoop/container-executor.cfg")
IS_ROOTS_LAB = os.stat(ROOT).st_uid == 0
REFUSED, BAD_COMMAND, NO_PROCESS, NO_USER_CACHE, BAD_PROGRAM, BAD_CFG, DISABLED, NO_WORK_DIR = (
    255,
    3,
    9,
    20,
    22,
    24,
    32,
    35,
)
NOT_STARTED, DOCKER_RUN_FAILED = 7, 29


def fail(status, message):
    print(message, file=sys.stderr, flush=True)
    os._exit(status)


def refuse_user(message):
    """On standard output, as the native one does. Only that reaches a failed job's diagnostics."""
    print(message, flush=True)
    os._exit(REFUSED)


def on_host(path):
    """It runs as root, so it stays within the lab's host."""
    if not os.path.normpath(path).startswith(f"{ROOT}/"):
        fail(REFUSED, f"{path} is outside {ROOT}")
    return path


def read_cfg():
    """The first value of each (section, key)."""
    path = step = CFG_PATH
    if not os.path.exists(path):
        fail(BAD_CFG, "Configuration file ../etc/hadoop/container-executor.cfg not found.")
    while IS_ROOTS_LAB and step != "/":
        if os.stat(step).st_uid or os.stat(step).st_mode & 0o022:
            fail(BAD_CFG, f"File {step} must be owned by root, and writable by nobody else")
        step = os.path.dirname(step)
    values, section = {}, ""
    with open(path, "rb") as file:
        for whole in file:
            line = whole.removesuffix(b"\n").split(b"#")[0]
            parts = [part.strip().decode("latin-1") for part in line.split(b"=") if part]
            if line.startswith(b"[") and line.endswith(b"]"):
                section = line[1:-1].decode("latin-1") or fail(BAD_CFG, "A section has no name")
            elif line and not (parts and b"=" in line):
                fail(BAD_CFG, f"Error parsing line {line}")
            elif parts[1:]:
                values.setdefault((section, parts[0]), parts[1])
    return values


def check_setup():
    try:
        gid = grp.getgrnam(CFG["", "yarn.nodemanager.linux-container-executor.group"]).gr_gid
    except KeyError:
        fail(BAD_CFG, "Can't get the NodeManager's group")
    mode = PROGRAM_FILE.st_mode
    is_sound = (PROGRAM_FILE.st_uid, PROGRAM_FILE.st_gid) == (0, gid) and mode & stat.S_ISUID and not mode & 0o003
    if IS_ROOTS_LAB and not is_sound:
        fail(BAD_PROGRAM, "Invalid permissions on container-executor binary.")


def c_number(text, base, whole=True):
    """As the C library's strtol reads it; None if `whole` and something is left over."""
    end, data = ctypes.c_char_p(), text.encode("latin-1")
    number = ctypes.CDLL(None).strtol(data, ctypes.byref(end), base)
    return None if whole and (end.value or not data) else number


def account_of(name):
    least = c_number(CFG["", "min.user.id"], 10) if ("", "min.user.id") in CFG else 1000
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        refuse_user(f"User {name} not found")
    if not IS_ROOTS_LAB:
        return pwd.getpwuid(CALLER)
    if name == "root" or least is None:
        refuse_user("Running as root is not allowed" if name == "root" else "Illegal value of min.user.id")
    if account.pw_uid < least and name not in CFG.get(("", "allowed.system.users"), "").split(","):
        refuse_user(f"Requested user {name} has id {account.pw_uid}, which is below the minimum allowed {least}")
    if name in CFG.get(("", "banned.users"), "yarn,mapred,hdfs,bin").split(","):
        refuse_user(f"Requested user {name} is banned")
    if os.geteuid() != 0:
        fail(REFUSED, f"Error setting supplementary groups for user {name}: Operation not permitted")
    return account


def become(account):
    if IS_ROOTS_LAB:
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)


def deny_gpus(_, container, __=None, minors=""):
    if CFG.get(("gpu", "module.enabled")) != "true":
        fail(REFUSED, "Please make sure gpu module is enabled before using it.")
    major = c_number(CFG.get(("gpu", "gpu.major-device-number")) or "195", 0, whole=False)
    limit = CFG.get(("gpu", "gpu.allowed-device-minor-numbers"), "")
    allowed = [c_number(word, 0) for word in limit.split(",") if word]
    root, hierarchy = CFG.get(("cgroups", "root")), CFG.get(("cgroups", "yarn-hierarchy"))
    rules = f"{root}/devices/{hierarchy}/{container}/devices.deny"
    for minor in filter(None, minors.split(",")):
        if limit and (None in allowed or int(minor) not in allowed):
            fail(REFUSED, f"The GPU with minor {minor} is not among the allowed ones")
        if not (root and hierarchy) or ".." in rules.split("/") or (IS_ROOTS_LAB and not os.path.exists(rules)):
            fail(REFUSED, f"CGroups: Could not find file to write, {rules}")
        try:
            with open(on_host(rules), "a") as file:
                file.write(f"c {major}:{minor} rwm\n")
        except OSError as error:
            fail(REFUSED, f"CGroups: {error}")


def mount_cgroups(hierarchy, pair):
    """The host's controller is there already, so only the hierarchy is left to make."""
    if CFG.get(("", "feature.mount-cgroup.enabled"), "").lower() not in ("true", "1"):
        fail(DISABLED, "Feature disabled: mount cgroup")
    directory = on_host(f"{pair.partition('=')[2]}/{hierarchy}")
    os.makedirs(directory, exist_ok=True)
    os.chown(directory, CALLER, -1)


def make_directories(account, user, application, container, local_dirs, log_dirs):
    """Make the user's caches and log directories, and become the user. Give the application's directory."""
    caches = [on_host(f"{each}/usercache/{user}") for each in local_dirs.split("%")]
    logs = [on_host(f"{each}/{application}") for each in log_dirs.split("%")]
    for directory in (*caches, *logs):
        with suppress(FileExistsError):
            os.mkdir(directory)
        os.chown(directory, account.pw_uid, PROGRAM_FILE.st_gid)
        os.chmod(directory, 0o2750)
    become(account)
    os.umask(0o027)
    wanted = [
        (f"{cache}/{part}", NO_USER_CACHE) for cache in caches for part in ("filecache", f"appcache/{application}")
    ]
    for directory, status in (*wanted, *((f"{log}/{container}", NO_WORK_DIR + 1) for log in logs)):
        try:
            os.makedirs(directory, exist_ok=True)
        except OSError as error:
            fail(status, f"Failed to create directory {directory} - {error.strerror}")
    return f"{caches[0]}/appcache/{application}"


def read(path):
    with open(on_host(path), "rb") as file:
        return file.read()


def write(path, content, mode, owner=None):
    """In one step."""
    with open(f"{on_host(path)}.tmp", "wb") as file:
        file.write(content)
    os.chmod(f"{path}.tmp", mode)
    if owner is not None:
        os.chown(f"{path}.tmp", owner, -1)
    os.rename(f"{path}.tmp", path)


def show_in_proc(owner):
    """Link this process into the host's /proc."""
    link = f"{ROOT}/proc/{os.getpid()}"
    with suppress(FileNotFoundError):
        os.unlink(link)
    os.symlink(f"/proc/{os.getpid()}", link)
    os.chown(link, owner, -1, follow_symlinks=False)


def localize(account, user, application, container, tokens, local_dirs, log_dirs, *command):
    content = read(tokens)
    show_in_proc(account.pw_uid)
    os.chdir(make_directories(account, user, application, container, local_dirs, log_dirs))
    write(os.path.abspath(os.path.basename(tokens)), content, 0o600)
    os.execvp(command[0], command)


def launch(account, user, application, container, work_dir, script, tokens, *others):
    # From Hadoop 3.3, --http comes before these.
    pid_file, local_dirs, log_dirs, cgroups = others[-4:]
    files = {"launch_container.sh": (read(script), 0o700), "container_tokens": (read(tokens), 0o600)}
    members = cgroups.removeprefix("cgroups=")
    show_in_proc(CALLER)
    if (child := os.fork()) == 0:
        os.setsid()
        if members != "none":
            with open(on_host(members), "a") as file:
                file.write(str(os.getpid()))
        show_in_proc(account.pw_uid)
        write(pid_file, str(os.getpid()).encode(), 0o600, CALLER)
        make_directories(account, user, application, container, local_dirs, log_dirs)
        os.makedirs(on_host(f"{work_dir}/tmp"), exist_ok=True)
        for name, (content, mode) in files.items():
            write(f"{work_dir}/{name}", content, mode)
        os.chdir(work_dir)
        os.closerange(0, 3)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv("/bin/bash", ["bash", f"{work_dir}/launch_container.sh"])
    # The exit code must reach its file even if the NodeManager has gone.
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 128 - status if status < 0 else status
    for pid in (child, os.getpid()):
        with suppress(FileNotFoundError):
            os.unlink(f"{ROOT}/proc/{pid}")
    # The NodeManager removes a real cgroup, but cannot remove a directory that has files in it.
    if members != "none" and not os.path.exists(f"{os.path.dirname(members)}/tasks"):
        shutil.rmtree(os.path.dirname(members), ignore_errors=True)
    write(f"{pid_file}.exitcode", str(status).encode(), 0o600, CALLER)
    sys.exit(status)


def docker_command(*arguments, command_file=None):
    """Its program must be the host's stand-in, so no real Docker is ever reached."""
    docker = runpy.run_path(f"{os.path.dirname(__file__)}/executor_docker.py")
    if not docker["is_enabled"](CFG):
        fail(DISABLED, "Feature disabled: docker")
    try:
        arguments = docker["arguments"](CFG, CFG_PATH, read(command_file).decode()) if command_file else arguments
    except docker["Refused"] as refusal:
        fail(DOCKER_RUN_FAILED, refusal)
    return [on_host(docker["binary"](CFG)), *arguments]


def launch_in_docker(account, user, application, container, work_dir, script, tokens, *others):
    pid_file, local_dirs, log_dirs, command_file = others[-4:]
    files = {"launch_container.sh": (read(script), 0o700), "container_tokens": (read(tokens), 0o600)}
    inspect = docker_command("inspect", "--format")
    show_in_proc(CALLER)
    if (child := os.fork()) == 0:
        make_directories(account, user, application, container, local_dirs, log_dirs)
        os.makedirs(on_host(f"{work_dir}/tmp"), exist_ok=True)
        for name, (content, mode) in files.items():
            write(f"{work_dir}/{name}", content, mode)
        os._exit(0)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not status and subprocess.run(docker_command(command_file=command_file), stdout=subprocess.DEVNULL).returncode:
        status = NOT_STARTED
    if not status:
        if pid := int(subprocess.check_output([*inspect, "{{.State.Pid}}", container])):
            write(pid_file, str(pid).encode(), 0o600, CALLER)
        while pid and os.path.islink(f"{ROOT}/proc/{pid}"):
            time.sleep(0.2)
        status = int(
            subprocess.run([*inspect, "{{.State.ExitCode}}", container], capture_output=True).stdout or REFUSED
        )
    os.unlink(f"{ROOT}/proc/{os.getpid()}")
    write(f"{pid_file}.exitcode", str(status).encode(), 0o600, CALLER)
    sys.exit(status)


def send_signal(account, _, pid, number):
    become(account)
    if not os.path.islink(f"{ROOT}/proc/{pid}"):
        sys.exit(NO_PROCESS)
    try:
        os.killpg(int(pid), int(number))
    except OSError:
        sys.exit(NO_PROCESS)


def delete(_, __, path, *bases):
    for target in [on_host(f"{base}/{path}") for base in bases or ("",) if base] or [on_host(path)]:
        if os.path.isdir(target) and not os.path.islink(target):
            shutil.rmtree(target, ignore_errors=True)
        else:
            with suppress(FileNotFoundError):
                os.unlink(target)


def list_directory(account, _, directory):
    become(account)
    try:
        print(*os.listdir(directory), sep="\n")
    except OSError as error:
        fail(REFUSED, f"Could not open directory {directory} - {error.strerror}")


CFG = read_cfg()
check_setup()
match sys.argv[4:]:
    case ["--checksetup"]:
        pass
    case ["--module-gpu", *arguments]:
        deny_gpus(*arguments)
    case ["--mount-cgroups", *arguments]:
        mount_cgroups(*arguments)
    case ["--run-docker", command_file]:
        sys.exit(subprocess.call(docker_command(command_file=command_file)))
    case ["--inspect-docker-container", *arguments]:
        sys.exit(subprocess.call(docker_command("inspect", *arguments)))
    case ["--remove-docker-container", *_, container]:
        sys.exit(subprocess.call(docker_command("rm", "-f", container)) and DOCKER_RUN_FAILED)
    case [run_as, user, "4", *arguments]:
        launch_in_docker(account_of(run_as), user, *arguments)
    case [run_as, user, "0" | "1" | "2" | "3" | "5" as code, *arguments]:
        operations = {"0": localize, "1": launch, "2": send_signal, "3": delete, "5": list_directory}
        operations[code](account_of(run_as), user, *arguments)
    case other:
        fail(BAD_COMMAND, f"The lab's container-executor cannot do this: {other}")
