//! A throwaway PostgreSQL, on loopback and in a temporary folder.

use std::{
    env,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Output},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;

/// A running server, which is stopped and deleted when this is dropped.
pub(crate) struct Postgres {
    folder: TempDir,
    /// The user and group to run as, when we are root: the server refuses to be.
    account: Option<(u32, u32)>,
    port: u16,
    /// Other users of this machine can reach loopback too.
    password: String,
    settings: Vec<&'static str>,
    server: Option<Child>,
    pgbouncer: Option<Child>,
}

impl Postgres {
    /// Starts a server with its defaults, but for `settings`.
    pub(crate) fn start(settings: &[&'static str]) -> anyhow::Result<Self> {
        let id =
            |args: &[&str]| anyhow::Ok(run(Command::new("id").args(args))?.trim().parse::<u32>()?);
        let is_root: bool = cfg!(unix) && id(&["-u"])? == 0;
        let mut postgres: Self = Self {
            folder: TempDir::with_prefix("pool-postgres-")?,
            account: if is_root {
                Some((id(&["-u", "nobody"])?, id(&["-g", "nobody"])?))
            } else {
                None
            },
            port: free_port()?,
            password: format!("{:x}", RandomState::new().hash_one(())),
            settings: [
                &["listen_addresses=127.0.0.1", "unix_socket_directories="],
                settings,
            ]
            .concat(),
            server: None,
            pgbouncer: None,
        };
        #[cfg(unix)]
        {
            use std::os::unix::fs::{PermissionsExt, chown};
            fs::set_permissions(&postgres.folder, fs::Permissions::from_mode(0o700))?;
            let (user, group) = postgres.account.unzip();
            chown(&postgres.folder, user, group)?;
        }
        fs::write(postgres.path("password"), &postgres.password)?;
        run(postgres.command("initdb")?.args([
            "--pgdata=data",
            "--username=postgres",
            "--pwfile=password",
            // SCRAM takes a debug build a tenth of a second for each connection.
            "--auth=password",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]))?;
        postgres.launch()?;
        Ok(postgres)
    }

    pub(crate) fn url(&self, database: &str) -> String {
        let Self { password, port, .. } = self;
        format!("postgres://postgres:{password}@127.0.0.1:{port}/{database}")
    }

    /// Stops the server in one of `pg_ctl`'s modes, and starts it again on the same port.
    pub(crate) fn restart(&mut self, mode: &str) -> anyhow::Result<()> {
        self.stop(mode)?;
        self.launch()
    }

    /// Gives the server a certificate for 127.0.0.1, and returns that file's path.
    pub(crate) fn enable_tls(&mut self) -> anyhow::Result<PathBuf> {
        run(self
            .command("openssl")?
            .args([
                "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2",
            ])
            .args([
                "-subj",
                "/CN=throwaway",
                "-addext",
                "subjectAltName=IP:127.0.0.1",
            ])
            .args(["-addext", "basicConstraints=critical,CA:FALSE"])
            .args(["-keyout", "data/server.key", "-out", "data/server.crt"]))?;
        self.settings.push("ssl=on");
        self.restart("fast")?;
        Ok(self.path("data/server.crt"))
    }

    /// Starts PgBouncer in transaction mode before every database, and returns its port.
    pub(crate) fn start_pgbouncer(&mut self) -> anyhow::Result<u16> {
        let (port, server_port): (u16, u16) = (free_port()?, self.port);
        fs::write(
            self.path("users"),
            format!("\"postgres\" \"{}\"\n", self.password),
        )?;
        // Few connections, used in turn, so that session state would be found out.
        let settings: String = format!(
            "[databases]\n* = host=127.0.0.1 port={server_port}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = plain\nauth_file = users\n\
             pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        );
        fs::write(self.path("pgbouncer.ini"), settings)?;
        self.pgbouncer = Some(self.serve(self.command("pgbouncer")?.arg("pgbouncer.ini"), port)?);
        Ok(port)
    }

    fn launch(&mut self) -> anyhow::Result<()> {
        // Not through `pg_ctl`, which would detach it from an interrupt at the terminal.
        let mut server: Command = self.command("postgres")?;
        server.args(["-D", "data", "-p", &self.port.to_string()]);
        server.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        self.server = Some(self.serve(&mut server, self.port)?);
        Ok(())
    }

    fn stop(&mut self, mode: &str) -> anyhow::Result<()> {
        if let Some(mut server) = self.server.take() {
            run(self
                .command("pg_ctl")?
                .args(["stop", "-D", "data", "--no-wait", "--mode", mode]))?;
            server.wait()?;
        }
        Ok(())
    }

    /// Starts `server`, and waits until it accepts connections on `port`.
    fn serve(&self, server: &mut Command, port: u16) -> anyhow::Result<Child> {
        let mut probe: Command = self.command("pg_isready")?;
        probe.args(["-h", "127.0.0.1", "-U", "postgres", "-p", &port.to_string()]);
        let log: File = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))?;
        let mut child: Child = server.stdout(log.try_clone()?).stderr(log).spawn()?;
        let started: Instant = Instant::now();
        while run(&mut probe).is_err() {
            if child.try_wait()?.is_some() || started.elapsed() > Duration::from_secs(60) {
                child.kill()?;
                bail!(
                    "{server:?} did not start:\n{}",
                    fs::read_to_string(self.path("log"))?
                );
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(child)
    }

    fn command(&self, program: &str) -> anyhow::Result<Command> {
        let path: PathBuf =
            find_program(program).with_context(|| format!("{program} is not installed"))?;
        let mut command: Command = Command::new(path);
        command.current_dir(&self.folder);
        #[cfg(unix)]
        if let Some((user, group)) = self.account {
            use std::os::unix::process::CommandExt;
            command.uid(user).gid(group);
        }
        Ok(command)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(mut pgbouncer) = self.pgbouncer.take() {
            let _ = pgbouncer.kill().and_then(|()| pgbouncer.wait());
        }
        if let Err(error) = self.stop("immediate") {
            eprintln!("could not stop PostgreSQL: {error:#}");
        }
    }
}

/// Looks where Debian keeps its newest PostgreSQL, on the `PATH`, and in `/usr/sbin`.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let version = |folder: &Path| folder.file_name()?.to_str()?.parse::<u32>().ok();
    let debian: Option<PathBuf> = (fs::read_dir("/usr/lib/postgresql").into_iter().flatten())
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|folder| folder.join("bin/initdb").is_file())
        .max_by_key(|folder| version(folder));
    (debian.into_iter().map(|folder| folder.join("bin")))
        .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
        .chain([PathBuf::from("/usr/sbin")])
        .map(|folder| folder.join(format!("{name}{}", env::consts::EXE_SUFFIX)))
        .find(|path| path.is_file())
}

fn free_port() -> anyhow::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}

fn run(command: &mut Command) -> anyhow::Result<String> {
    let output: Output = command
        .output()
        .with_context(|| format!("running {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
